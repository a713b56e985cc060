# UniSO's Table 13: the size of the embedder.
tasks: [ant, dkitty, superconductor, tfbind8, tfbind10, gtopx2, gtopx3, gtopx4, gtopx6]
preset: paper
methods:
  - {name: uniso-n, label: UniSO-N + T5-Small, set: {searcher: ea}}
  - {name: uniso-n, label: UniSO-N + T5-Base, set: {searcher: ea, embedder: google-t5/t5-base}}
