from .classifiers import naive_bayes as naive_bayes
from .coins import coin as coin
from .distributions import distribution as distribution
