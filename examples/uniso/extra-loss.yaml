# The two hooks of UniSO's Appendix E.7: other metadata, and one more loss.
tasks: [gtopx2, gtopx3]
methods:
  - uniso-n
  - name: uniso-n
    label: other metadata
    set:
      metadata:
        gtopx2: {name: Cassini 2, objective: to reach Saturn on little fuel}
        gtopx3: {name: Messenger, objective: to reach Mercury on little fuel}
  - {name: uniso-n, label: extra loss, set: {extra_loss: alignment.py}}
