"""What every workflow measures with: planning cases, holding devices, launching, judging."""
