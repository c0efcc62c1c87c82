# A Slack app for the Slack channel. See docs/channels.md.
display_information:
  name: Support
features:
  bot_user:
    display_name: Support
    always_online: true
  # Without these two, Slack gives nobody a box in which to answer the bot.
  app_home:
    messages_tab_enabled: true
    messages_tab_read_only_enabled: false
oauth_config:
  scopes:
    bot:
      - app_mentions:read
      - chat:write
      - files:read
      - files:write
      - im:history
      - im:write
settings:
  event_subscriptions:
    # Put your own host here.
    request_url: https://shop.example/channels/slack
    bot_events: [app_mention, message.im]
  socket_mode_enabled: false
  # The channel is given one token, which must not expire.
  token_rotation_enabled: false
