# Table 14 of the GTG paper.
tasks: [tfbind8, {name: tfbind10, rows: 50000}, superconductor, ant, dkitty]
seeds: 8
preset: paper
methods:
  - {name: gtg, label: "γ={gamma}", set: {target: data}, grid: {gamma: [1.0, 1.5, 2.0]}}
  - {name: gtg, label: y* is known}
