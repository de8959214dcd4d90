"""Hydra-MDP, which chooses among a vocabulary of plans by the subscores that it has learned to predict."""
