"""The three tasks that UniSO (Tan et al. 2025) holds out of training and solves from 100 rows."""
