"""The ranking and the best model that a time limit allows, from ordinary bagged runs."""
