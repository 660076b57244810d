model.n_estimators: 2
