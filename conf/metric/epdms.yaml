_target_: drivegen.evaluators.metrics.PDMS
name: epdms  # NAVSIM v2.2, in one stage, with replayed traffic
threads: ${threads}
