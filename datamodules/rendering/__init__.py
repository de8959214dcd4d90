"""Pictures of a scene: cameras, LiDAR and the bird's-eye view."""
