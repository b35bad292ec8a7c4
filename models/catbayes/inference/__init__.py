"""What is done with one model: fits, point fits and predictions."""
