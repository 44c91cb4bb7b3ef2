def summed_log_likelihood(rv, space):
    return space.terms[rv].sum()
