"""The site: a front page, a page for each model, and every run's report, linked to each other."""
