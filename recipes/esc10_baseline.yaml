title: The baseline
paper: esc10
host: embedded
config: esc10
plugins: []
seeds: [1, 2, 3]
test_sets: [matched, mismatched]
reconstruction: false
reported:
  matched: {psds1: 0.069, psds2: 0.258}
  mismatched: {psds1: 0.074, psds2: 0.237}
