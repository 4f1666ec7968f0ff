"""Pictures, plots and HTML pages. Import each from its module: Matplotlib is slow to load."""
