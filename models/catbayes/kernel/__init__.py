"""The models' equations, compiled once for batches of parameter vectors and once for gradients."""
