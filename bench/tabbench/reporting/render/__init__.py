"""From a leaderboard to tables, figures and pages."""
