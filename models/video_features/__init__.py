"""Networks that turn a clip into the features that FVD compares."""
