"""Print eager PyTorch's median seconds per epoch on one core, for the capacity study's network of a given width."""

import statistics
import sys
import time

import torch
from torch import nn

torch.set_num_threads(1)
width, epochs = int(sys.argv[1]), 300
network = nn.Sequential(nn.Linear(15, width), nn.ReLU(), nn.Linear(width, width), nn.ReLU(), nn.Linear(width, 5))
inputs, targets = torch.randn(10, 15), torch.randn(10, 5)
optimiser, times = torch.optim.SGD(network.parameters(), lr=0.01), []
for _ in range(5):
    started = time.perf_counter()
    for _ in range(epochs):
        optimiser.zero_grad()
        nn.functional.mse_loss(network(inputs), targets).backward()
        optimiser.step()
    times.append((time.perf_counter() - started) / epochs)
print(statistics.median(times))
