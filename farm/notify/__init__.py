"""An outcome becomes messages to the people who should know."""
