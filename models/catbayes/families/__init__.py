"""The models: what each declares, and its equations."""
