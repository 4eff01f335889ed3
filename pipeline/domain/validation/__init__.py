"""Business rules, arithmetic checks, check digits and scores."""
