"""Results, their baselines and the suite become findings. No I/O."""
