# UniSO's Table 17: three searchers on one model, each with about 1,000 new designs to rate.
tasks: [gtopx2, gtopx3, gtopx4, gtopx6]
preset: paper
methods:
  - name: uniso-t
    label: "{searcher}"
    train_on: [ant, dkitty, superconductor, tfbind8, tfbind10, gtopx2, gtopx3, gtopx4, gtopx6]
    set: {population: 10, generations: 100}
    grid: {searcher: [bo, cma-es, ea]}
