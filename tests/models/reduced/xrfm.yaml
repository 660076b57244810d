model.max_leaf_size: 48 # so that small tables are split too
