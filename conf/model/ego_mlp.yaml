_target_: drivegen.models.planners.ego_mlp.EgoMLP
width: 512
ego_status: [velocity, acceleration, command]
poses: 8  # or 10, for 5 s
optimizer: adam  # or muon
learning_rate: 1e-4
schedule: constant  # or cosine, after a warm-up
