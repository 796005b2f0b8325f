"""From a sum of products to the steps that compute it. Nothing here depends on the device."""
