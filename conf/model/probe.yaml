_target_: drivegen.models.probe.Probe
width: 32
optimizer: muon  # or adam
learning_rate: 4e-3
schedule: cosine
