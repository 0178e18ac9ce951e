"""What a night's results mean against the nights before: suspicions, causes and incidents."""
