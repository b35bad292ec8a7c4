"""What warm-up learns about where to propose."""
