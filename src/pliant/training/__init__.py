"""From labelled boxes to a detector. `schedule` holds the whole of it on one page."""
