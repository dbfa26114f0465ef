title: Interpolation consistency training
paper: rct
host: dcase2021
config: rct
plugins: [ict]
seeds: [1, 2, 3]
test_sets: [validation]
reconstruction: true
reported:
  validation: {psds1: 0.377, psds2: 0.577}
