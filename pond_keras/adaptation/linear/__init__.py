"""The linear experts: fixed features under a domain's prompt, ridge heads, and their router."""
