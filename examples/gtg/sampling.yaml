# Tables 5 and 13 of the GTG paper: guidance (CF), context (CC) and filtering (F). Diversity is in the CSV files.
tasks: [tfbind8, {name: tfbind10, rows: 50000}, superconductor, ant, dkitty]
seeds: 8
preset: paper
methods:
  - {name: gtg, label: none, set: {guidance: none, C: 0, filtering: false}}
  - {name: gtg, label: CF, set: {C: 0, filtering: false}}
  - {name: gtg, label: CF + CC, set: {filtering: false}}
  - {name: gtg, label: CF + F, set: {C: 0}}
  - {name: gtg, label: CF + CC + F}
