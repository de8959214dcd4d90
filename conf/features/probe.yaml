_target_: drivegen.models.video_features.networks.ProbeFeatures
weights: town_probe  # it knows only the town
