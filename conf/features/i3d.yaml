_target_: drivegen.models.video_features.networks.I3DFeatures
weights: Xiaodong/FVD_I3D  # the file i3d_pretrained_400.pt, or a repository on Hugging Face that holds it
