"""The figures. Each is a function that draws on one Matplotlib Axes, for the page and for papers alike."""
