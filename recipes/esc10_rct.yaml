title: RCT
paper: esc10
host: embedded
config: esc10
plugins: [rct]
seeds: [1, 2, 3]
test_sets: [matched, mismatched]
reconstruction: false
reported:
  matched: {psds1: 0.093, psds2: 0.203}
  mismatched: {psds1: 0.049, psds2: 0.063}
