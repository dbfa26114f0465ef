title: Shift consistency training
paper: rct
host: dcase2021
config: rct
plugins: [sct]
seeds: [1, 2, 3]
test_sets: [validation]
reconstruction: true
reported:
  validation: {psds1: 0.360, psds2: 0.556}
