"""ALCOVE as JAX's `scan` under `vmap`, in 64 bits. own_models.py runs this in an environment that has JAX."""

import sys
import time

import jax
import jax.numpy as jnp
import numpy as np

jax.config.update("jax_enable_x64", True)


def person(vector, items, x, taught, response):
    c, phi, rate, attention_rate, lapse = *jnp.exp(vector[:2]), *jax.nn.sigmoid(vector[2:])

    def trial(state, shown):
        (attention, weight), (x, taught, response) = state, shown
        gaps = jnp.abs(items - x)
        nodes = jnp.exp(-c * (gaps @ attention))
        output = weight @ nodes
        p = lapse / 2 + (1 - lapse) * jax.nn.softmax(phi * output)[response]
        error = jnp.where(jnp.arange(2) == taught, jnp.maximum(1 - output, 0), jnp.minimum(-1 - output, 0))
        attention = jnp.maximum(attention - attention_rate * c * ((error @ weight * nodes) @ gaps), 0)
        return (attention, weight + rate * jnp.outer(error, nodes)), jnp.log(p)

    start = jnp.full(x.shape[1], 1 / x.shape[1]), jnp.zeros((2, len(items)))
    return jax.lax.scan(trial, start, (x, taught, response))[1].sum()


def least_cpu(function, vectors):
    """The first call compiles."""
    times = []
    for _ in range(6):
        started = time.process_time()
        jax.block_until_ready(function(vectors))
        times.append(time.process_time() - started)
    return min(times)


given = np.load(sys.argv[1])
study, vectors = [jnp.array(given[name]) for name in ("items", "x", "taught", "response")], jnp.array(given["vectors"])


def everybody(vectors):
    return jax.vmap(person)(vectors, *study).sum()


eight, gradient = jax.jit(jax.vmap(everybody)), jax.jit(jax.value_and_grad(everybody))
print(least_cpu(eight, vectors), least_cpu(gradient, vectors[0]), eight(vectors).sum())
