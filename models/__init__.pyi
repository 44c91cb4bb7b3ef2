from .coins import coin as coin
