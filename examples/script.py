"""What the examples' scripted models say, so that each example runs without an API key."""

TASK = "How many energy companies are there, and which has the most employees?"
BLOCKS = [
    'companies = markets.list_companies(sector="energy", per_page=50)["items"]\nlen(companies)',
    'max(companies, key=lambda company: company["staff"])["name"]',  # A mistake, for the model to read and mend.
    'max(companies, key=lambda company: company["employees"])["name"]',
]
ANSWER = "The tool results above have the count and the name."
