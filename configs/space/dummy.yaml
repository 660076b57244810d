# Nothing to search.
{}
