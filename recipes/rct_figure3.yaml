# These are the models of rct_baseline, rct_ict and rct, which are trained only once.
title: The validation loss of the baseline, ICT and RCT
paper: rct
host: dcase2021
config: rct
plugins: []
sweep:
  plugins: [none, ict, rct]
seeds: [1, 2, 3]
test_sets: [validation]
reconstruction: true
