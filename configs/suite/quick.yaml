# scikit-learn's five small tables. Needs no network.
datasets: [breast_cancer, wine, iris, digits, diabetes]
