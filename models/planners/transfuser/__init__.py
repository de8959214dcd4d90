"""TransFuser, and LTF, which is TransFuser with a learned latent in place of LiDAR."""
