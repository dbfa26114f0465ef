title: Random Consistency Training
paper: rct
host: dcase2021
config: rct
plugins: [rct]
seeds: [1, 2, 3]
test_sets: [validation]
reconstruction: false
reported:
  validation: {psds1: 0.401, psds2: 0.614}
