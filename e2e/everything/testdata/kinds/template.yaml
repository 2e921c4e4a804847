Parameters:
  Text: {Type: String}
Resources:
  Queue: {Type: "AWS::SQS::Queue", Properties: {Tags: [{Key: text, Value: !Ref Text}]}}
