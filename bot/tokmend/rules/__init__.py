"""One file a rule, in folders by topic."""
