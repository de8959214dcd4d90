"""The built-in town: seeded roads, traffic and an expert driver."""
