"""A vision-language model that reads frames and text, and writes waypoints as text, as EMMA does."""
