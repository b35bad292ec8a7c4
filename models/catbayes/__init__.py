"""catbayes."""
