"""What a referee asks after the estimates: fit, evidence and the pull of the prior."""
