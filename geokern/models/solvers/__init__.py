"""Ways of solving with the covariance of the observations, behind one contract."""
